// Buffers made in worker threads and freed in the main one, with zlib's thread pool between.
const { createHash } = require("node:crypto");
const { once } = require("node:events");
const { promisify } = require("node:util");
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");
const zlib = require("node:zlib");

function build(seed) {
  return Array.from({ length: 3000 }, (_, i) => new Uint8Array((i * i * seed) % 20011).fill(i));
}

async function digest(seed) {
  const [buffers] = await once(new Worker(__filename, { workerData: seed }), "message");
  const packed = await promisify(zlib.gzip)(Buffer.concat(buffers));
  return createHash("sha256").update(await promisify(zlib.gunzip)(packed)).digest("hex");
}

if (isMainThread) {
  Promise.all([1, 2, 3, 4].map(digest)).then((digests) => console.log(digests.join("\n")));
} else {
  parentPort.postMessage(build(workerData));
}

// Bundles, compresses, unpacks and hashes assets. V8 has a heap of its own, so it is the buffers,
// zlib, OpenSSL and the compilers that call malloc.
const crypto = require('crypto');
const vm = require('vm');
const zlib = require('zlib');

const recent = [];
let total = 0;
for (let asset = 0; asset < 700; asset++) {
  const parts = Array.from({ length: 10 + (asset * 31) % 150 }, (_, i) =>
    Buffer.from(`function f${i}(a) { return [a, ${asset * i}].map(x => x + ${i}).length; }\n`));
  const packed = zlib.gzipSync(Buffer.concat(parts), { level: 1 });
  const source = zlib.gunzipSync(packed);
  recent[asset % 200] = { source, hash: crypto.createHash('sha256').update(source).digest('hex') };
  total += vm.runInThisContext(`(() => { ${source} return f0(1); })()`) + packed.length;
}
console.log(total);

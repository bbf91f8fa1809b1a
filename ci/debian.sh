#!/usr/bin/env bash
# Runs a server, a stress tool and CPython's own tests on hakmem and on glibc, and fails unless the
# results are the same. Needs Debian's redis-server, stress-ng and libpython3.11-testsuite.
# Usage: ci/debian.sh [redis | stress | cpython]...
set -euo pipefail
# shellcheck source=ci/common.sh
source "$(dirname "$0")/common.sh"

# The server opens no TCP port: its only socket is a file in the check's own directory.
redis() {
  redis-cli -e -s redis.sock "$@"
}

benchmark() {
  timeout 300 redis-benchmark -s redis.sock --csv -c 20 -P 8 "$@" >&2
}

wait_until() {
  for _ in {1..600}; do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.1
  done
  die "gave up waiting for: $*"
}

redis_says() {
  [[ $(redis info) == *"$1"* ]]
}

start_redis() {
  preloaded redis-server --port 0 --unixsocket redis.sock --pidfile redis.pid --dir . --save '' \
    --enable-debug-command local --io-threads 2 --lazyfree-lazy-user-flush yes >&2 &
  server=$!
  # This fails while the server is loading its data.
  wait_until redis dbsize
}

stop_redis() {
  redis shutdown nosave
  wait "$server"
}

check_redis() {
  require redis-server redis-cli redis-benchmark
  trap '[[ ! -f redis.pid ]] || kill "$(<redis.pid)"' EXIT
  # Debian's Redis links jemalloc, which a preload has to displace. So does glibc, as a preload.
  local serving
  serving=$(malloc_of env LD_PRELOAD="$preload" redis-server --version)
  [[ $serving == *"$preload" ]] || die "Redis gets malloc from $serving, not from $preload"

  start_redis
  redis debug populate 200000 key 300
  redis eval "for i = 1, 20000 do
    redis.call('rpush', 'list' .. i % 50, string.rep('x', i % 3000))
    redis.call('zadd', 'ranks' .. i % 7, i * 31 % 1009, 'member' .. i)
    redis.call('append', 'log' .. i % 3, string.rep('y', i % 500))
  end" 0
  local digest
  digest=$(redis debug digest)
  echo "digest $digest"

  # The benchmark's keys are random, so they go to another database, which is dropped.
  benchmark --dbnum 1 -n 80000 -r 100000 -d 700 -t set,get,lpush,lpop,sadd,hset,zadd,mset &
  local load=$!
  wait_until redis_says db1:
  redis bgsave
  wait "$load"
  wait_until redis_says rdb_bgsave_in_progress:0
  redis_says rdb_last_bgsave_status:ok
  redis -n 1 flushdb
  [[ $(redis debug digest) == "$digest" ]] || die "the data changed under load"
  stop_redis

  start_redis
  redis -n 1 flushdb
  [[ $(redis debug digest) == "$digest" ]] || die "the background save holds other data"
  stop_redis
}

check_stress() {
  require stress-ng
  local status=0
  for bytes in 2K 1M; do
    preloaded stress-ng --malloc 2 --malloc-pthreads 4 --malloc-bytes "$bytes" --malloc-max 512 \
      --malloc-ops 200000 --verify --verbose >log 2>&1 || status=$?
    cat log >&2
    # stress-ng restarts a worker that dies, and still calls the run a success.
    if ((status != 0)) || grep -E 'fail:|child died|killed by' log; then return 1; fi
    grep -o ' successful run completed' log
  done
}

# Prints one line for each test, with its result.
check_cpython() {
  local modules=(test_threading test_thread test_queue test_fork1 test_subprocess test_json test_re
    test_ctypes test_dict test_list test_set test_bytes test_unicode test_pickle test_zlib test_gc)
  # A test may fail for reasons of the machine's own. What counts is that it does so on both.
  PYTHONMALLOC=malloc TIME_LIMIT=1200 preloaded /usr/bin/python3 -m test \
    --junit-xml results.xml "${modules[@]}" >&2 || (($? == 2))
  /usr/bin/python3 "$root/ci/programs/junit_results.py" results.xml
}

(($#)) || set -- redis stress cpython
compare_all "$@"

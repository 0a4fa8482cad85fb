// soak.cjs SECONDS: a traced server under its own load. It prints what it held after each tenth of
// the run, and how far readings of process.hrtime fell outside the phases in which they were taken.
const { pbkdf2 } = require('node:crypto');
const fs = require('node:fs');
const http = require('node:http');
const { Worker } = require('node:worker_threads');
const { trace } = require('../../..');

const seconds = Number(process.argv[2]);
const tracer = trace({ file: 'soak.loopscope', profile: true, maxFileMegabytes: 4000 });
const result = { requests: 0, lost: 0, readings: 0, worstStrayNs: 0, tenths: [] };
let isOver = false;

// An immediate that does nothing else begins and ends within a microsecond or two of its phase, so
// a clock that was off by more would put some of these readings outside every check phase.
const readings = [];
function readClock(left) {
  setImmediate(() => {
    readings.push(Number(process.hrtime.bigint() - tracer.originNs));
    if (left > 0) readClock(left - 1);
  });
}
let lastCheckEndNs = -Infinity;
tracer.on('lost', ({ count }) => (result.lost += count));
tracer.on('phase', ({ phase, startNs, durationNs }) => {
  if (phase !== 'check') return;
  for (; readings[0] <= startNs + durationNs; result.readings++) {
    const ns = readings.shift();
    result.worstStrayNs = Math.max(result.worstStrayNs, Math.min(startNs - ns, ns - lastCheckEndNs));
  }
  lastCheckEndNs = startNs + durationNs;
});

const server = http.createServer((_request, response) => {
  if (++result.requests % 50 === 0) pbkdf2('a', 'b', 500, 8, 'sha256', () => response.end());
  else fs.stat('.', (_error, status) => response.end(JSON.stringify(status)));
});
const agent = new http.Agent({ keepAlive: true });
function request() {
  if (!isOver)
    http.get({ ...server.address(), host: '127.0.0.1', agent }, (reply) => reply.resume().on('end', request));
}

/** A stall, a passing tracer and a passing worker. */
function disturb() {
  for (const end = performance.now() + 60; performance.now() < end; );
  const passing = trace({ file: 'passing.loopscope', microtasks: true });
  const worker = new Worker(`require(${JSON.stringify(require.resolve('../../..'))}).trace()`, { eval: true });
  return new Promise((resolve) => worker.on('exit', resolve)).then(() => passing.stop());
}

async function soak() {
  for (let count = 0; count < 8; count++) request();
  const reading = setInterval(readClock, 20, 10);
  for (const began = performance.now(); result.tenths.length < 10; ) {
    do {
      await disturb();
      await new Promise((resolve) => setTimeout(resolve, Math.min(1000, seconds * 30)));
    } while (performance.now() - began < (result.tenths.length + 1) * seconds * 100);
    gc();
    const { rss, heapUsed } = process.memoryUsage();
    const count = (folder) => fs.readdirSync(`/proc/self/${folder}`).length;
    result.tenths.push({ requests: result.requests, rss, heapUsed, descriptors: count('fd'), threads: count('task') });
  }
  isOver = true;
  clearInterval(reading);
  await tracer.stop();
  console.log(JSON.stringify(result));
  process.exit();
}

server.listen(0, '127.0.0.1', soak);

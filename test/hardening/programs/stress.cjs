// stress.cjs SEED ROUNDS ENDING: starts and stops tracers amid everything that can race with them.
// It prints the number of rounds, and then ends with tracers, workers and tasks all still running.
const assert = require('node:assert');
const { execFile, execFileSync } = require('node:child_process');
const { pbkdf2 } = require('node:crypto');
const dns = require('node:dns');
const { once } = require('node:events');
const fs = require('node:fs');
const { isMainThread, parentPort, Worker, workerData } = require('node:worker_threads');
const zlib = require('node:zlib');
const { trace } = require('../../..');
const addon = require('../../../out/addons/test_addon.node');

const [seed, rounds, ending] = isMainThread ? process.argv.slice(2) : [workerData];
const { below, chance, pick } = require('./dice.cjs')(seed);

function spin(ms) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

const PLACES = [
  (run) => run(),
  (run) => setTimeout(run, 0),
  (run) => addon.idle(() => void run()),
  (run) => {
    addon.prepare(() => void run());
    setImmediate(() => {});
  },
  (run) => fs.stat('.', run),
  (run) => setImmediate(run),
  (run) => new MessageChannel().port1.on('close', run).close(),
  (run) => process.nextTick(run),
  (run) => queueMicrotask(run),
  (run) => process.stdout.write('', run),
];

const somewhere = (action) => new Promise((resolve) => pick(PLACES)(() => resolve(action())));

function startTracer(overrides) {
  const file = pick([undefined, undefined, 'shared.loopscope', `${below(3)}.loopscope`]);
  const tracer = trace({
    file,
    append: file === 'shared.loopscope',
    keepSeconds: file && chance(10) ? 1 : undefined,
    stallThresholdMs: pick([1, 5, 50]),
    allPhases: chance(20),
    microtasks: chance(30),
    profile: chance(1),
    ...overrides,
  });
  return tracer.on('error', (error) => {
    console.error(error);
    process.exit(70);
  });
}

const NOISE = [
  (done) => fs.stat('.', done),
  (done) => dns.lookup('localhost', done),
  (done) => pbkdf2('a', 'b', 200, 8, 'sha256', done),
  (done) => zlib.deflate('text', done),
  // Node aborts, traced or not, if a worker ends with a request that it does not know of.
  (done) => (isMainThread ? addon.random(() => void done()) : done()),
  (done) => done(spin(below(4))),
];
const makeNoise = () => new Promise((resolve) => pick(NOISE)(resolve));

/** A tracer that comes and goes while others run. */
async function visit() {
  const tracer = await somewhere(startTracer);
  if (chance(30)) tracer.on('phase', () => tracer.stop());
  if (chance(10)) tracer.once('phase', () => startTracer().stop());
  const reading =
    chance(20) &&
    (async () => {
      for await (const _event of tracer);
    })();
  await makeNoise();
  await somewhere(() => pick([() => tracer.stats(), () => tracer.pool(), () => tracer.mark('mark')])());
  await somewhere(() => tracer.stop());
  await reading;
}

async function terminateWorker() {
  const worker = new Worker(__filename, { workerData: below(1e9) });
  if (chance(80)) await once(worker, 'message');
  await new Promise((resolve) => setTimeout(resolve, below(30)));
  await worker.terminate();
}

function runWorker() {
  startTracer({ profile: chance(20), portable: chance(25) });
  pbkdf2('a', 'b', 1 + below(50_000), 8, 'sha256', () => {});
  parentPort.postMessage('tracing');
  const forever = async (step) => {
    for (;;) await step();
  };
  pick([
    () => forever(makeNoise),
    () => forever(() => startTracer({ file: undefined, keepSeconds: undefined }).stop()),
    () => forever(() => {}),
    () => spin(Infinity),
    () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
    () => setImmediate(() => process.exit()),
    () => {},
  ])();
}

function signalSelf() {
  const alive = setInterval(() => {}, 1000);
  process.kill(process.pid, 'SIGUSR2');
  return once(process, 'SIGUSR2').then(() => clearInterval(alive));
}

/** Nothing else makes these two kinds of task on this thread, so each must be seen exactly once. */
async function audit() {
  const seen = { access: 0, sleeps: 0, cancelled: 0 };
  const made = { ...seen };
  const tracer = await somewhere(startTracer);
  tracer.on('task', ({ name, threadId, cancelled }) => {
    if (threadId !== 0) return;
    seen.access += name === 'fs.access';
    seen.sleeps += name === 'addon.test_addon';
    seen.cancelled += cancelled;
  });
  let endNs;
  tracer.on('phase', ({ startNs, durationNs }) => {
    assert.equal(startNs, endNs ?? startNs);
    endNs = startNs + durationNs;
  });
  const submit = (done) => {
    if (chance(60)) return fs.access('.', () => done(made.access++));
    addon.sleep(chance(10) ? 1 : 0, chance(50), (status) => {
      made.cancelled += status !== 0;
      done(made.sleeps++);
    });
  };
  await Promise.all(Array.from({ length: below(30) }, () => somewhere(() => new Promise(submit))));
  await somewhere(() => tracer.stop());
  assert.deepEqual(seen, made);
}

const ENDINGS = {
  return: () => {},
  exit: () => process.exit(3),
  'exit in a listener': (tracer) => tracer.on('phase', () => process.exit(3)).stats(),
  throw: () => setImmediate(() => assert.fail('the planted failure')),
  SIGTERM: () => spin(process.kill(process.pid, 'SIGTERM') && Infinity),
  SIGKILL: () => process.kill(process.pid, 'SIGKILL'),
};

async function runRounds() {
  process.on('SIGUSR2', () => {});
  let worker;
  for (let round = 0; round < rounds; round++) {
    // A worker lives through many rounds, and so overlaps their starts and stops.
    if (chance(10)) worker ??= terminateWorker().then(() => (worker = undefined));
    const work = [audit(), ...Array.from({ length: below(3) }, visit), makeNoise()];
    if (chance(2)) work.push(somewhere(() => execFileSync('true')));
    if (chance(2)) work.push(once(execFile('true'), 'close'));
    if (chance(5)) work.push(signalSelf());
    await Promise.all(work);
  }
  await worker;

  const tracer = startTracer({ profile: chance(50) });
  const last = new Worker(__filename, { workerData: below(1e9) });
  await once(last, 'message');
  last.unref();
  for (let count = 0; count < 20; count++) makeNoise();
  fs.writeSync(1, `${rounds} rounds\n`);
  await somewhere(() => ENDINGS[ending](tracer));
}

if (isMainThread) runRounds();
else runWorker();

// random.cjs SEED: runs a random program and prints what ran, in order.
//
// Node's order is fixed among ticks, promises and immediates, and depends on time for anything else.
// So the program is a chain of steps, each of which waits for one such thing, and then runs a tree of
// the first kind, during which timers that must never fire come and go.
const { AsyncLocalStorage } = require('node:async_hooks');
const { execFile } = require('node:child_process');
const fs = require('node:fs');
const net = require('node:net');
const zlib = require('node:zlib');

const { below, chance, pick } = require('./dice.cjs')(process.argv[2]);
const storage = new AsyncLocalStorage();
const lines = [];
const log = (text) => lines.push(`${text} in ${storage.getStore()}`);
const never = () => log('this must not run');

const QUEUES = {
  tick: (run) => process.nextTick(run),
  microtask: (run) => queueMicrotask(run),
  promise: (run) => Promise.resolve().then(run),
  thenable: (run) =>
    Promise.resolve()
      .then(() => Promise.resolve())
      .then(run),
  rejection: (run) => Promise.reject(new Error('caught')).catch(run),
  immediate: (run) => setImmediate(run),
  context: (run, name) => storage.run(name, () => setImmediate(run)),
};

const ASIDES = [
  () => clearTimeout(setTimeout(never, below(3))),
  () => clearImmediate(setImmediate(never)),
  () => setTimeout(never, 600_000).unref(),
  () => net.createServer(never).listen(`\0loopscope-${process.pid}-${lines.length}`).unref(),
  // Long enough for the watchdog to interrupt it.
  () => {
    for (const end = performance.now() + (chance(10) ? 25 : 0); performance.now() < end; );
  },
];

const WAITS = {
  timer: (run) => setTimeout(run, below(4)),
  // Of two timers of one length, the first to be set fires first.
  timers: (run) => {
    setTimeout(log, 2, 'the first timer');
    setTimeout(run, 2);
  },
  file: (run) => fs.readFile(__filename, run),
  zlib: (run) => zlib.gzip('text', run),
  close: (run) => new MessageChannel().port1.on('close', run).close(),
  child: (run) => execFile('true', run),
  socket: (run) => {
    const server = net.createServer((socket) => socket.end('text', () => server.close(finish)));
    let open = 2;
    const finish = () => --open === 0 && run();
    server.listen(0, '127.0.0.1', () => net.connect(server.address().port, '127.0.0.1').resume().on('close', finish));
  },
  idle: (run) => process.once('beforeExit', () => setImmediate(run)),
};

function grow(name, depth, branches, done) {
  log(name);
  if (chance(30)) pick(ASIDES)();
  for (let count = depth > 0 ? below(4) : 0; count > 0; count--) {
    const queue = pick(Object.keys(QUEUES));
    const child = `${name}.${queue}`;
    branches.open++;
    QUEUES[queue](() => grow(child, depth - 1, branches, done), child);
  }
  if (--branches.open === 0) done();
}

const ENDINGS = [
  () => {},
  () => {
    process.exitCode = below(100);
  },
  () => process.exit(below(100)),
  () => setImmediate(() => JSON.parse('{')),
  () => Promise.reject(new Error('unhandled')),
];

function step(left) {
  if (left === 0) return pick(ENDINGS)();
  const wait = pick(Object.keys(WAITS));
  WAITS[wait](() => grow(`${left} ${wait}`, 4, { open: 1 }, () => step(left - 1)));
}

process.on('beforeExit', () => log('beforeExit'));
process.on('exit', (code) => fs.writeSync(1, `${lines.join('\n')}\nexit ${code}\n`));
grow('script', 0, { open: 1 }, () => step(25));

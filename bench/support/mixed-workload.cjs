// Keeps a loop busy with immediates, timers, socket echoes, pool tasks, garbage and the odd stall, until
// about as many phases and tasks as its argument says have gone by.
const { pbkdf2 } = require('node:crypto');
const fs = require('node:fs');
const net = require('node:net');
const { gzip } = require('node:zlib');

const wanted = Number(process.argv[2]);
const STALLS = 5;
let events = 0;
let stalls = 0;
let turns = 0;
const ignore = () => {};

function renderReport() {
  for (const end = performance.now() + 70; performance.now() < end; );
}

function parseRequests() {
  return Array.from({ length: 200 }, (_, id) => JSON.parse(`{"id":${id},"tags":["a","b"]}`));
}

function submitTasks() {
  for (let count = 0; count < 8; count++) fs.stat(__filename, ignore);
  events += 8;
  if (turns % 8192 !== 0) return;
  gzip('loopscope'.repeat(1000), ignore);
  pbkdf2('secret', 'salt', 2000, 32, 'sha256', ignore);
}

function turn(socket, finish) {
  events += 2; // A poll and a check.
  turns++;
  if (turns % 64 === 0) submitTasks();
  if (turns % 256 === 0) socket.write('ping');
  if (turns % 4096 === 0) parseRequests();
  if (events > ((stalls + 0.5) * wanted) / STALLS && stalls++ < STALLS) setTimeout(renderReport);
  if (events >= wanted) finish();
  else if (turns % 16384 === 0) setTimeout(turn, 2, socket, finish);
  else setImmediate(turn, socket, finish);
}

const server = net.createServer((peer) => peer.pipe(peer));
server.listen(0, '127.0.0.1', () => {
  const socket = net.connect(server.address().port, '127.0.0.1').resume();
  turn(socket, () => {
    socket.end();
    server.close();
  });
});

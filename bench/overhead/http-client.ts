// Load for the benchmark's own server, on loopback. It parses nothing, so the server is the limit.
import { connect } from 'node:net';

const CONNECTIONS = 32;
const [port, connection] = process.argv.slice(2);
const request = Buffer.from(`GET / HTTP/1.1\r\nHost: localhost\r\nConnection: ${connection}\r\n\r\n`);
const buffer = Buffer.alloc(4096);
let isRunning = false;
let live = 0;

function open(): void {
  const onReply = (): boolean => {
    if (isRunning && connection === 'keep-alive') socket.write(request);
    else socket.resetAndDestroy(); // Leaves no socket in TIME_WAIT.
    return true;
  };
  const socket = connect({ port: Number(port), host: '127.0.0.1', onread: { buffer, callback: onReply } });
  socket.on('error', () => {}).on('close', () => (isRunning ? open() : live--));
  socket.write(request);
}

process.on('message', (command) => {
  isRunning = command === 'run';
  for (; isRunning && live < CONNECTIONS; live++) open();
});
process.on('disconnect', () => process.exit());
process.send?.('ready');

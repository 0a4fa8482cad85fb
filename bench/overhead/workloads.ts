// Each workload runs for as long as its meter says so, and counts its units of work there.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { access } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';

export interface Meter {
  isRunning: boolean;
  units: number;
}

/** Prepares a workload once. What it gives sets the work going, and may be called again after a stop. */
type Prepare = (meter: Meter) => Promise<() => void>;

/** `lanes` chains, in each of which a finished step begins the next. */
function chains(lanes: number, step: (next: () => void) => void): Prepare {
  return async (meter) => {
    let live = 0;
    const next = (): void => {
      meter.units++;
      if (meter.isRunning) step(next);
      else live--;
    };
    return () => {
      for (; live < lanes; live++) step(next);
    };
  };
}

async function awaitMany(next: () => void): Promise<void> {
  for (let count = 0; count < 50; count++) await count;
  setImmediate(next);
}

const tcpEcho: Prepare = async (meter) => {
  const server = createServer((socket) => socket.on('data', (data) => socket.write(data))).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const client = connect((server.address() as AddressInfo).port, '127.0.0.1');
  let onReply = (): void => {};
  client.on('data', () => onReply());
  return chains(1, (next) => {
    onReply = next;
    client.write('ping');
  })(meter);
};

function http(connection: 'keep-alive' | 'close'): Prepare {
  return async (meter) => {
    let isLoaded = false;
    const server = createHttpServer((_request, response) => {
      meter.units++;
      response.end('Hello, world');
      if (isLoaded && !meter.isRunning) client.send('pause');
      isLoaded &&= meter.isRunning;
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const client = fork(
      join(__dirname, 'http-client.ts'),
      [String((server.address() as AddressInfo).port), connection],
      {
        execPath: 'taskset',
        execArgv: ['-c', '1', process.execPath, ...process.execArgv],
      },
    );
    await once(client, 'message');
    return () => {
      isLoaded = true;
      client.send('run');
    };
  };
}

export const WORKLOADS = {
  'immediate loop': { unit: 'iteration', prepare: chains(1, (next) => setImmediate(next)) },
  'timer storm': { unit: 'timer', prepare: chains(1000, (next) => setTimeout(next, 1)) },
  promises: { unit: '50 awaits', prepare: chains(1, (next) => void awaitMany(next)) },
  'fs storm': { unit: 'task', prepare: chains(64, (next) => access('.', next)) },
  'TCP echo': { unit: 'round trip', prepare: tcpEcho },
  'HTTP keep-alive': { unit: 'request', prepare: http('keep-alive') },
  'HTTP close': { unit: 'request', prepare: http('close') },
} satisfies Record<string, { unit: string; prepare: Prepare }>;

export type WorkloadName = keyof typeof WORKLOADS;

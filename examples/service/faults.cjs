// One planted fault for each cause that loopscope names. Each is a mistake that real services make.
const { execSync, spawn } = require('node:child_process');
const dns = require('node:dns/promises');
const bcrypt = require('bcrypt');

/** Each entry runs once, at start-up, and gives the function that a request then calls. */
module.exports = {
  'busy-loop': () =>
    function findDuplicateOrders() {
      let duplicates = 0;
      for (let left = 0; left < 14_000; left++) {
        for (let right = 0; right < left; right++) duplicates += (left * 7919) % 100_003 === (right * 7919) % 100_003;
      }
      return duplicates;
    },

  regex: () => {
    const pattern = /^([a-z]+\.?)+@/;
    for (const address of ['a@example.com', 'b@example.com']) pattern.test(address); // V8 compiles it on its second use.
    return function validateEmail() {
      return pattern.test(`${'a'.repeat(25)}!`);
    };
  },

  json: () => {
    const body = JSON.stringify(Array.from({ length: 2_500_000 }, (_, index) => index * 1.37));
    return function parseUpload() {
      return JSON.parse(body).length;
    };
  },

  immediates: () => {
    function notifySubscriber(id) {
      let signature = id;
      for (let round = 0; round < 3000; round++) signature = (signature * 31 + round) % 65_521;
      return signature;
    }
    return () => {
      for (let id = 0; id < 10_000; id++) setImmediate(notifySubscriber, id);
    };
  },

  timers: () => {
    function expireSession(id) {
      let checksum = id;
      for (let round = 0; round < 6000; round++) checksum = (checksum * 33 + round) % 65_521;
      return checksum;
    }
    return () => {
      for (let id = 0; id < 10_000; id++) setTimeout(expireSession, 100, id);
    };
  },

  promises: () =>
    async function waitForLock() {
      for (let attempt = 0; attempt < 2_500_000; attempt++) await Promise.resolve(Date.now());
    },

  ticks: () =>
    function retryUntilReady(attempt = 0) {
      if (attempt < 2_000_000) process.nextTick(retryUntilReady, attempt + 1, Date.now());
    },

  'sync-io': () =>
    function readGitRevision() {
      return execSync('sleep 0.25');
    },

  // Run with --expose-gc.
  gc: () => {
    const cache = Array.from({ length: 3_000_000 }, (_, id) => ({ id, customer: `customer-${id % 977}` }));
    return function trimCache() {
      cache.pop();
      globalThis.gc();
    };
  },

  // Stopped from outside, as a container is when it has used up its CPU quota.
  descheduled: () => () => {
    spawn('sh', ['-c', `kill -STOP ${process.pid}; sleep 0.3; kill -CONT ${process.pid}`]);
  },

  pool: () =>
    function hashPasswords() {
      const salt = bcrypt.genSaltSync(10);
      const hashes = [];
      for (let user = 0; user < 16; user++) hashes.push(bcrypt.hash(`password-${user}`, salt));
      return Promise.all(hashes);
    },

  // Set UPSTREAM to a name that your resolver is slow to answer.
  dns: () =>
    function resolveUpstreams() {
      const lookups = [];
      for (let upstream = 0; upstream < 6; upstream++) lookups.push(dns.lookup(process.env.UPSTREAM ?? 'localhost'));
      return Promise.allSettled(lookups);
    },
};

need_debian prometheus
npm run test:consumers -- test/consumers/metrics.test.ts

// A server with /metrics for Prometheus and /health for a load balancer. Any other path hashes a password.
const { pbkdf2 } = require('node:crypto');
const { createServer } = require('node:http');
const { collectDefaultMetrics, register } = require('prom-client');
const { healthCheck } = require('loopscope/health');
const { collectMetrics } = require('loopscope/prometheus');

collectDefaultMetrics();
collectMetrics();
const health = healthCheck({ maxPoolWaitMs: 500 });

const server = createServer(async (request, response) => {
  if (request.url === '/health') return health(request, response);
  if (request.url === '/metrics')
    return response.setHeader('content-type', register.contentType).end(await register.metrics());
  pbkdf2('password', 'salt', 100_000, 32, 'sha256', (_error, key) => response.end(key.toString('hex')));
});
server.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);

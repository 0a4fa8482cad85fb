// A small Express shop, which is healthy unless faults are named:
//
//   node --expose-gc examples/service/server.cjs [FAULT...]
//
// About once a second, a request sets off the next of them. It stops when it is sent POST /shutdown.
const { readFile } = require('node:fs/promises');
const express = require('express');
const faults = require('./faults.cjs');

const planted = process.argv.slice(2).map((name) => {
  if (Object.hasOwn(faults, name)) return faults[name]();
  console.error(`There is no fault "${name}". Choose from: ${Object.keys(faults).join(', ')}`);
  return process.exit(2);
});

let turn = 0;
let nextFaultAt = 0;
const app = express();

app.use((_request, _response, next) => {
  nextFaultAt ||= Date.now() + 300;
  if (planted.length > 0 && Date.now() > nextFaultAt) {
    planted[turn++ % planted.length]();
    nextFaultAt = Date.now() + 900;
  }
  next();
});

app.get('/products/:id', async (request, response) => {
  const template = await readFile(__filename, 'utf8');
  response.json({ id: request.params.id, name: 'Anvil', descriptionLength: template.length });
});

app.get('/faults', (_request, response) => response.json({ setOff: turn }));

app.post('/shutdown', (_request, response) => {
  response.end(() => process.exit());
});

const server = app.listen(Number(process.env.PORT ?? 0), '127.0.0.1', () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});

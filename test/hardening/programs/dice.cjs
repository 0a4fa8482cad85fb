// Choices that a seed decides.
const { createHash } = require('node:crypto');

module.exports = function dice(seed) {
  let draws = 0;
  const below = (limit) => createHash('md5').update(`${seed}/${draws++}`).digest().readUInt32LE() % limit;
  return { below, chance: (percent) => below(100) < percent, pick: (items) => items[below(items.length)] };
};

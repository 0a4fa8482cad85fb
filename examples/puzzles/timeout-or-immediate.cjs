// At top level this is a race: the timer wins if 1 ms has gone by when the loop starts.
setTimeout(() => console.log('timeout'), 0);
setImmediate(() => console.log('immediate'));

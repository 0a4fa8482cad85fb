# Drives the page of `loopscope view` in Chromium.
need_debian chromium
npm run test:consumers -- test/consumers/page

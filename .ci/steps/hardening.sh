# The sanitizers, clang-tidy, and longer runs of the seeded tests than `npm test` has.
need_debian cmake clang-tidy-22
npm run tidy
npm run sanitize:address
npm run sanitize:thread
STRESS_ROUNDS=2000 RANDOM_PROGRAMS=60 FUZZ_RUNS=2000 npm test -- hardening/stress hardening/random hardening/reader

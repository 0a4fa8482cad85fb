# Attaches inside a container's namespaces, runs `top` on a terminal, and starves the tracer's thread.
need_debian util-linux bsdutils iproute2
npm run test:consumers -- test/consumers/container test/consumers/terminal test/consumers/freeze

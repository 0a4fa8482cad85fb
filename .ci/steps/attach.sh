# Attaches inside a container's namespaces, and runs `top` on a terminal.
need_debian util-linux bsdutils iproute2
npm run test:consumers -- test/consumers/container test/consumers/terminal

# Attaches inside a container's namespaces.
need_debian util-linux iproute2
npm run test:consumers -- test/consumers/container

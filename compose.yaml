# The server, a worker and Redis. `docker compose logs web` shows the address with its token.
x-glassgraph: &glassgraph
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["data:/data"]
  environment:
    GLASSGRAPH_REDIS_URL: redis://redis:6379/0
    # These are passed on if they are set.
    GLASSGRAPH_TOKEN:
    GLASSGRAPH_HOSTS:
    GLASSGRAPH_PREFIX:
    GLASSGRAPH_READ_ONLY:
  build:
    context: .
    args:
      TORCH_INDEX:
  depends_on:
    redis:
      condition: service_healthy

services:
  web:
    <<: *glassgraph
    ports: ["8050:8050"]

  worker:
    <<: *glassgraph
    command: [worker]
    # The image's check asks the web server, which a worker does not run.
    healthcheck:
      disable: true

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    # Everything here can be computed again. Only keys that expire are evicted, never Celery's queues.
    command: [redis-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, volatile-lru]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  data:

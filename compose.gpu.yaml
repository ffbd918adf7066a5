# docker compose -f compose.yaml -f compose.gpu.yaml up
x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices:
          - { driver: nvidia, device_ids: ["0"], capabilities: [gpu] }

services:
  web: *gpu
  worker: *gpu

# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  train:
    environment:
      KEEPUP_DEVICE: cuda  # an error, not a slow run, if the GPU is not there
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

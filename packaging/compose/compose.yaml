# Eventloom with a Mosquitto broker, both reachable only from this machine.
# Start with: export EVENTLOOM_TOKEN=$(openssl rand -hex 32); docker compose up
services:
  eventloom:
    build: ../..
    restart: unless-stopped
    depends_on: [mosquitto]
    ports: ["127.0.0.1:7878:7878"]
    environment:
      EVENTLOOM_TOKEN: ${EVENTLOOM_TOKEN:?set it to a long random text}
    volumes:
      - ./eventloom.toml:/etc/eventloom/eventloom.toml:ro
      - eventloom:/var/lib/eventloom
  mosquitto:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data
volumes:
  eventloom:
  mosquitto:

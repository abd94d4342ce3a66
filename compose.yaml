services:
  shunt:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 2m
    ports:
      - "127.0.0.1:8080:8080"
    environment:
      # Shunt listens beyond the container's loopback, so it refuses to start without this.
      SHUNT_TOKEN:
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    volumes:
      - data:/data
      # - ~/.config/shunt:/config:ro

  # A team's database. It starts only when named: docker compose up team
  team:
    image: postgres:17
    profiles: [team]
    restart: unless-stopped
    command: postgres -c max_connections=300
    ports:
      # It has no TLS. To serve other machines, add a certificate or put it on a private network.
      - "127.0.0.1:5432:5432"
    environment:
      POSTGRES_DB: shunt
      POSTGRES_PASSWORD:
    volumes:
      - team:/var/lib/postgresql/data

volumes:
  data:
  team:

services:
  shunt:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 2m
    ports:
      - "127.0.0.1:8080:8080"
    environment:
      SHUNT_TOKEN: ${SHUNT_TOKEN:?Set SHUNT_TOKEN, since Shunt listens beyond the container's loopback}
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    volumes:
      - data:/data
      # - ~/.config/shunt:/config:ro

volumes:
  data:

# Start with `docker compose up --detach`; `docker compose logs belayer` then shows the setup link.
# Settings come from the environment, or from a `.env` file beside this one. An empty one counts as unset.
name: belayer

services:
  belayer:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Only this computer can connect. To serve others, put an https proxy in front and set BELAYER_PUBLIC_URL.
    ports:
      - "127.0.0.1:8080:8080"
    environment:
      DATABASE_URL: postgres://belayer@localhost/belayer?host=/run/postgresql
      BELAYER_LISTEN: 0.0.0.0:8080
      BELAYER_PUBLIC_URL: ${BELAYER_PUBLIC_URL:-http://localhost:8080}
      BELAYER_MODEL_URL: ${BELAYER_MODEL_URL:-}
      BELAYER_MODEL: ${BELAYER_MODEL:-}
      BELAYER_MODEL_KEY: ${BELAYER_MODEL_KEY:-}
      BELAYER_OIDC_ISSUER: ${BELAYER_OIDC_ISSUER:-}
      BELAYER_OIDC_CLIENT_ID: ${BELAYER_OIDC_CLIENT_ID:-}
      BELAYER_OIDC_CLIENT_SECRET: ${BELAYER_OIDC_CLIENT_SECRET:-}
      BELAYER_OIDC_AUTH_METHOD: ${BELAYER_OIDC_AUTH_METHOD:-}
      BELAYER_OIDC_NAME: ${BELAYER_OIDC_NAME:-}
      BELAYER_OIDC_DOMAINS: ${BELAYER_OIDC_DOMAINS:-}
      BELAYER_SMTP_URL: ${BELAYER_SMTP_URL:-}
      BELAYER_MAIL_FROM: ${BELAYER_MAIL_FROM:-}
    volumes:
      # Holds the secret key: back it up along with the database.
      - data:/var/lib/belayer
      - socket:/run/postgresql
    depends_on:
      postgres:
        condition: service_healthy

  # It has no network and so needs no password: only a container that mounts its socket can reach it.
  postgres:
    image: postgres:17-bookworm
    user: postgres
    restart: unless-stopped
    network_mode: none
    shm_size: 256mb
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      POSTGRES_USER: belayer
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - socket:/run/postgresql
    healthcheck:
      # Over TCP, since the temporary server of the first start listens only on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=belayer]
      interval: 2s
      retries: 30

volumes:
  data:
  database:
  socket:

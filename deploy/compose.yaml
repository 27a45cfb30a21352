# One server, with the journal in PostgreSQL and large bodies in SeaweedFS. See docs/teams.md.
name: tallyboard

x-board: &board
  image: tallyboard
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Scratch is on disk rather than in memory: uploads and exports pass through it.
  # State has the saved head, which shows when the database has lost events.
  volumes: ["scratch:/tmp", "state:/data"]
  environment: &environment
    TALLYBOARD_BOARD: postgresql://tallyboard@postgres/tallyboard
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    AWS_ACCESS_KEY_ID: tallyboard
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?Set it in deploy/.env}

services:
  serve:
    <<: *board
    pull_policy: never
    command: [serve]
    environment:
      <<: *environment
      TALLYBOARD_SERVE_ALLOW_HOST: ${BOARD_HOST:?Set it in deploy/.env to the name in the certificate}
      TALLYBOARD_SERVE_TLS_CERT: /tls/tls.crt
      TALLYBOARD_SERVE_TLS_KEY: /tls/tls.key
    # The folder, since a mounted file would not follow a renewal.
    volumes: ["scratch:/tmp", "state:/data", "./tls:/tls:ro"]
    ports: ["7437:7437"]
    healthcheck:
      # The certificate is not for 127.0.0.1, and no secret is sent.
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client, ssl;
          c = http.client.HTTPSConnection('127.0.0.1', 7437, context=ssl._create_unverified_context());
          c.request('GET', '/readyz');
          raise SystemExit(c.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      start_period: 60s
    restart: unless-stopped
    depends_on:
      init: {condition: service_completed_successfully}

  # It changes nothing once the board exists. SeaweedFS makes the bucket at the first upload.
  init:
    <<: *board
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [init, --name, "${BOARD_NAME:-team}", --artifacts, "s3://tallyboard?endpoint=http://s3:8333"]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: tallyboard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the image's first, temporary server does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tallyboard]
      interval: 2s
      retries: 30
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    # The master, filer and volume ask for no key, so they listen only inside the container.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=100
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: tallyboard
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET}
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60
    restart: unless-stopped

volumes:
  postgres:
  s3:
  scratch:
  state:

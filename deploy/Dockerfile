# From the repository's root: docker build -f deploy/Dockerfile -t tallyboard .
FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/tallyboard \
    && /opt/tallyboard/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres,s3,metrics]'

FROM python:3.11-slim
COPY --from=build /opt/tallyboard /opt/tallyboard
RUN useradd --uid 10001 --home-dir /tmp --no-create-home tallyboard \
    && install -d -m 700 -o 10001 /data
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /data
# With its home in /tmp, it writes nowhere else but to /data, which must outlast the container.
ENV PATH=/opt/tallyboard/bin:$PATH \
    HOME=/tmp \
    XDG_STATE_HOME=/data/state \
    TALLYBOARD_BOARD=/data/board \
    TALLYBOARD_SERVE_HOST=0.0.0.0
EXPOSE 7437
ENTRYPOINT ["tallyboard"]
CMD ["serve"]

FROM python:3.12-slim AS build
COPY pyproject.toml constraints.txt README.md /shunt/
COPY src /shunt/src
RUN python -m venv /opt/shunt && /opt/shunt/bin/pip install --no-cache-dir -c /shunt/constraints.txt /shunt

FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 shunt && install -d -o shunt -m 700 /data /config
COPY --from=build /opt/shunt /opt/shunt
ENV PATH=/opt/shunt/bin:$PATH SHUNT_HOST=0.0.0.0 SHUNT_CONFIG_DIR=/config SHUNT_DATA_DIR=/data
USER shunt
WORKDIR /home/shunt
VOLUME /data
EXPOSE 8080
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health')"]
ENTRYPOINT ["shunt"]
CMD ["start"]

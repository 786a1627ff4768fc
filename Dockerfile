FROM python:3.11-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home foreshock

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -rf /src

USER foreshock
WORKDIR /home/foreshock
# Compose mounts a volume here, so that the step is compiled once and not by every new container.
ENV NUMBA_CACHE_DIR=/home/foreshock/compiled
RUN mkdir compiled
ENTRYPOINT ["foreshock"]
CMD ["--help"]

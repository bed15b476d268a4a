# One image for every role, because all the nodes of a Ray cluster need the same Ray and Python.
# torch's wheels include the CUDA libraries. To build CUDA extensions from a git source, set
# BASE to an image that has Python 3.11 or later, pip and nvcc.
ARG BASE=python:3.12-slim
FROM ${BASE}

# Triton and Inductor need a C compiler at run time. `warpwatch db backup` needs pg_dump.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        build-essential ca-certificates git git-lfs openssh-client postgresql-client \
    && rm -rf /var/lib/apt/lists/*

# More packages to install. KubeRay's health checks need `ray[default]`.
ARG PACKAGES=
COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src ${PACKAGES} && rm -rf /src

RUN useradd --create-home warpwatch && install -d -o warpwatch -m 700 /state
USER warpwatch
WORKDIR /home/warpwatch
ENV WARPWATCH_HOME=/state
CMD ["warpwatch", "--help"]

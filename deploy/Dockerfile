# The image that --on k8s uses unless the settings name another. From the top of the checkout:
#
#   docker build -f deploy/Dockerfile -t "lwj:$(lwj --version | cut -d' ' -f2)" .
#
# To add lwj to an image of your own that has Python 3.11 or later: --build-arg BASE=IMAGE
ARG BASE=python:3.12-slim
FROM ${BASE}
RUN --mount=type=bind,target=/src python3 -m pip install --no-cache-dir '/src[k8s]'
USER 1000
WORKDIR /tmp
ENV HOME=/tmp

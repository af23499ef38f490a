# The image that --on k8s uses unless the settings name another. From the top of the checkout:
#
#   docker build -f deploy/Dockerfile -t "lwj:$(lwj --version | cut -d' ' -f2)" .
#
# To add lwj to an image of your own that has pip and Python 3.11 or later: --build-arg BASE=IMAGE
ARG BASE=python:3.12-slim
FROM ${BASE}
# A base may end as another user, and the Python of Debian or Ubuntu refuses pip unless it is told.
USER 0
RUN --mount=type=bind,target=/src \
    PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir '/src[k8s]'
USER 1000
WORKDIR /tmp
ENV HOME=/tmp

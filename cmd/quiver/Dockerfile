# From the top of the tree: docker build -f cmd/quiver/Dockerfile --build-arg VERSION=1.2.3 -t quiver .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
# The link serves charts whose command is "memcached".
RUN GOARCH=$TARGETARCH make build BIN=/out ${VERSION:+VERSION=$VERSION} && rm /out/quiver-bench && ln -s quiver /out/memcached
RUN GOARCH=$TARGETARCH bash cmd/quiver/notices.sh ./cmd/quiver ./cmd/quiverctl >/third-party-notices.txt

FROM scratch
COPY --from=build /out/ /usr/local/bin/
COPY --from=build /third-party-notices.txt /usr/local/share/doc/quiver/
# The number that memcached's image uses.
USER 11211:11211
ENV PATH=/usr/local/bin
ENV QUIVER_LISTEN=*
EXPOSE 11211
ENTRYPOINT ["quiver"]

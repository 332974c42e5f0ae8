version: "2"

run:
  build-tags: [integration]
  allow-parallel-runners: true

linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      # A request travels one way: socket, statemachine, codec, engine.
      rules:
        leaves:
          files: ["**/reactor/*.go"]
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the reactor knows nothing of caching
        dispatch:
          files: ["**/dispatch/*.go"]
          deny:
            - pkg: github.com/quiver-cache/quiver/statemachine
              desc: dispatch only hands sockets over
            - pkg: github.com/quiver-cache/quiver/engine
              desc: dispatch only hands sockets over
        engines:
          files: ["**/engine/*.go", "**/engine/**/*.go"]
          deny:
            - pkg: github.com/quiver-cache/quiver/internal/protocol
              desc: an engine knows no protocol
            - pkg: github.com/quiver-cache/quiver/internal/wire
              desc: an engine knows no protocol
            - pkg: github.com/quiver-cache/quiver/statemachine
              desc: an engine knows no connection
        codecs:
          files: ["**/internal/protocol/*.go", "**/internal/protocol/**/*.go", "!$test"]
          deny:
            - pkg: github.com/quiver-cache/quiver/statemachine
              desc: the state machine calls the codecs, never the reverse
            - pkg: github.com/quiver-cache/quiver/engine/
              desc: a codec sees an engine only through the interface
        client:
          files: ["**/client/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/client
            - github.com/quiver-cache/quiver/internal/ring
            - github.com/quiver-cache/quiver/internal/zklayout
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the client is importable without the server

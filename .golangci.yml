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
      # A request travels one way: socket, statemachine, codec, engine. Most rules deny the whole
      # module and then allow parts of it. A name covers the packages below it, unless it ends in $.
      rules:
        reactor:
          files: ["${config-path}/reactor/*.go"]
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the reactor knows nothing of caching
        dispatch:
          files: ["${config-path}/dispatch/*.go"]
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/reactor
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: dispatch only hands sockets over
        statemachine:
          files: ["${config-path}/statemachine/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/dispatch
            - github.com/quiver-cache/quiver/engine$
            - github.com/quiver-cache/quiver/internal/security/auth
            - github.com/quiver-cache/quiver/internal/config
            - github.com/quiver-cache/quiver/internal/protocol
            - github.com/quiver-cache/quiver/internal/security/secure
            - github.com/quiver-cache/quiver/internal/observe/stats
            - github.com/quiver-cache/quiver/internal/wire
            - github.com/quiver-cache/quiver/reactor
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the state machine joins sockets to codecs, and knows no particular engine
        codecs:
          files: ["${config-path}/internal/protocol/**", "${config-path}/internal/wire/*.go", "!$test"]
          deny:
            - pkg: github.com/quiver-cache/quiver/statemachine
              desc: the state machine calls the codecs, never the reverse
            - pkg: github.com/quiver-cache/quiver/reactor
              desc: a codec sees bytes, not sockets
            - pkg: github.com/quiver-cache/quiver/engine/
              desc: a codec sees an engine only through the interface
        engines:
          files: ["${config-path}/engine/**"]
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/engine
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: an engine knows no protocol and no connection
        client:
          files: ["${config-path}/client/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/client
            - github.com/quiver-cache/quiver/internal/cluster/ring
            - github.com/quiver-cache/quiver/internal/cluster/zookeeper
            - github.com/quiver-cache/quiver/internal/textconn$
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the client is importable without the server
        shared-with-client:
          files:
            - "${config-path}/internal/cluster/ring/*.go"
            - "${config-path}/internal/cluster/zookeeper/*.go"
            - "${config-path}/internal/textconn/*.go"
            - "!$test"
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the client would import this too
        bench:
          files: ["${config-path}/bench/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/bench
            - github.com/quiver-cache/quiver/client
            - github.com/quiver-cache/quiver/internal/process/version
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the load generator shares no code with what it measures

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
      # A request travels one way: socket, statemachine, codec, cache, engine. Most rules deny the whole
      # module and then allow parts of it. A name covers the packages below it, unless it ends in $.
      rules:
        reactor:
          files: ["${config-path}/reactor/*.go", "!$test"]
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the reactor knows nothing of caching
        dispatch:
          files: ["${config-path}/dispatch/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/reactor
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: dispatch only hands sockets over
        statemachine:
          files:
            - "${config-path}/statemachine/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/dispatch
            - github.com/quiver-cache/quiver/engine$
            - github.com/quiver-cache/quiver/internal/cache$
            - github.com/quiver-cache/quiver/internal/cluster/forward
            - github.com/quiver-cache/quiver/internal/observe$
            - github.com/quiver-cache/quiver/internal/observe/stats
            - github.com/quiver-cache/quiver/internal/protocol$
            - github.com/quiver-cache/quiver/internal/security/secure
            - github.com/quiver-cache/quiver/internal/wire$
            - github.com/quiver-cache/quiver/reactor
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the state machine is given its codecs, and knows no settings and no logins
        cache:
          files:
            - "${config-path}/internal/cache/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/engine$
            - github.com/quiver-cache/quiver/internal/cache
            - github.com/quiver-cache/quiver/internal/cluster/ring
            - github.com/quiver-cache/quiver/internal/config
            - github.com/quiver-cache/quiver/internal/observe$
            - github.com/quiver-cache/quiver/internal/observe/events
            - github.com/quiver-cache/quiver/internal/observe/stats
            - github.com/quiver-cache/quiver/internal/record$
            - github.com/quiver-cache/quiver/internal/security/auth
            - github.com/quiver-cache/quiver/internal/snapshot
            - github.com/quiver-cache/quiver/internal/wire/keytext
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the cache knows no protocol, no reply and no connection
            - pkg: net$
              desc: the cache knows no socket
            - pkg: crypto/tls
              desc: the cache knows no socket
        codecs:
          files:
            - "${config-path}/internal/protocol/**"
            - "${config-path}/internal/wire/**"
            - "!$test"
          deny:
            - pkg: github.com/quiver-cache/quiver/reactor
              desc: a codec sees bytes, not sockets
        data-commands:
          files:
            - "${config-path}/internal/protocol/*.go"
            - "${config-path}/internal/protocol/text/**"
            - "${config-path}/internal/protocol/binary/**"
            - "${config-path}/internal/protocol/smget/**"
            - "!$test"
          deny:
            - pkg: github.com/quiver-cache/quiver/internal/protocol/admin
              desc: the server adds the admin commands to the table of verbs
            - pkg: github.com/quiver-cache/quiver/internal/cluster
              desc: a data command meets the cluster only through the cache's gate
        only-the-server-runs-workers:
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/internal/server/**"
            - "!${config-path}/internal/tests/**"
            - "!${config-path}/internal/textconn/texttest/**"
          deny:
            - pkg: github.com/quiver-cache/quiver/statemachine
              desc: the state machine calls the other packages, never the reverse
        command:
          files:
            - "${config-path}/cmd/quiver/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/quiver-cache/quiver/internal/config
            - github.com/quiver-cache/quiver/internal/process
            - github.com/quiver-cache/quiver/internal/server
          deny:
            - pkg: github.com/quiver-cache/quiver
              desc: the command is flags and signals, and internal/server does the rest
        concrete-engines:
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/engine/engines/**"
          deny:
            - pkg: github.com/quiver-cache/quiver/engine/slab
              desc: only the table in engine/engines names an engine
            - pkg: github.com/quiver-cache/quiver/engine/simple
              desc: only the table in engine/engines names an engine
        table-of-engines:
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/internal/config/**"
            - "!${config-path}/internal/server/**"
            - "!${config-path}/internal/record/recordtest/**"
            - "!${config-path}/internal/tests/**"
            - "!${config-path}/internal/textconn/texttest/**"
          deny:
            - pkg: github.com/quiver-cache/quiver/engine/engines
              desc: the server builds the engine, and the cache holds it
        production:
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/internal/tests/**"
            - "!${config-path}/internal/textconn/texttest/**"
          deny:
            - pkg: github.com/quiver-cache/quiver/internal/tests
              desc: this is for tests
            - pkg: github.com/quiver-cache/quiver/internal/textconn/texttest
              desc: this is for tests
            - pkg: github.com/quiver-cache/quiver/internal/record/recordtest
              desc: this is for tests
            - pkg: github.com/quiver-cache/quiver/internal/cache/flash/flashtest
              desc: this is for tests
            - pkg: github.com/quiver-cache/quiver/engine/enginetest
              desc: this is for tests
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

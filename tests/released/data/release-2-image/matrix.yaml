suites:
  built:
    run: pytest
    image: {dockerfile: ci/Dockerfile, target: test, context: ci}
  named:
    run: pytest
    image: {name: "${REGISTRY}/base:1", entrypoint: true}

rocprofiler-sdk:
  counters:
  - {name: INSTALLED, definitions: [{architectures: [gfx90a], block: SQ, event: 4}]}

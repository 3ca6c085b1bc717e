# For 4, 8, 12... ranks. See which rank gets what with: allsync plan layout.yaml --ranks 4
tasks:
  - {name: digit, ratio: 2, weight: 2, share: {backbone: 0, neck: ten-way}}
  - {name: parity, ratio: 1, weight: 1, share: {backbone: 0, neck: two-way}}
  - {name: 5 or more, ratio: 1, weight: 1, share: {backbone: 0, neck: two-way}}

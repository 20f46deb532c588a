<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="attnfuzz" tests="4" failures="1" errors="0" skipped="1">
<testsuite name="./plugin.so:tail_unmasked" tests="4" failures="1" errors="0" skipped="1">
  <testcase classname="./plugin.so:tail_unmasked" name="cases">
    <system-out>no fault found in 28 cases</system-out>
  </testcase>
  <testcase classname="./plugin.so:tail_unmasked" name="limit-nk_mod_64">
    <failure message="error over the limit in 2 cases; the smallest" type="limit">case      b=1 hq=1 nq=1 nk=1 d=1 dtype=f16 values=normal seed=0
element   out[0,0,0,0] is -0.0082016, should be -0.604004 +- 0.00025 (MPFR)
needs     nk no multiple of 64
contract  f32
replay    attnfuzz check -k ./plugin.so:tail_unmasked fuzzed/findings/tail_unmasked-limit-nk_mod_64.case
</failure>
  </testcase>
  <testcase classname="./plugin.so:tail_unmasked" name="known: known-1">
    <skipped message="error over the limit in 1 case">known     padding takes part in f32
case      b=2 hq=2 nq=31 nk=15 d=2 dtype=f32 values=peaked strength=8 position=79 seed=244325958098416
element   out[0,0,4,1] is 1.383888, should be 1.481987 +- 4.5e-05 (MPFR)
</skipped>
  </testcase>
  <testcase classname="./plugin.so:tail_unmasked" name="fixed: a table of heads is too short">
    <system-out>a known finding did not fail in this run</system-out>
  </testcase>
</testsuite>
</testsuites>

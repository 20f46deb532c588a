<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="attnfuzz" tests="32" failures="0" errors="0" skipped="0">
<testsuite name="naive" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="naive" name="cases">
    <system-out>no fault found in 30 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="flash_mma/128x64" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="flash_mma/128x64" name="cases">
    <system-out>no fault found in 33 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="flash_mma/128x128" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="flash_mma/128x128" name="cases">
    <system-out>no fault found in 33 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="flash_mma/64x64" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="flash_mma/64x64" name="cases">
    <system-out>no fault found in 33 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="flash_wgmma/promote" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="flash_wgmma/promote" name="cases">
    <system-out>no fault found in 36 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="flash_wgmma/direct" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="flash_wgmma/direct" name="cases">
    <system-out>no fault found in 34 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="cpu_flash" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="cpu_flash" name="cases">
    <system-out>no fault found in 5 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="model/hopper" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="model/hopper" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="model/blackwell" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="model/blackwell" name="cases">
    <system-out>no fault found in 5 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="masked_split/mma_64x64" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="masked_split/mma_64x64" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="masked_split/wgmma_128x128" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="masked_split/wgmma_128x128" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="lean/rows16" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="lean/rows16" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="lean/rows64" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="lean/rows64" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="lean/crowded" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="lean/crowded" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="gqa_decode/cluster1" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="gqa_decode/cluster1" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="gqa_decode/cluster2" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="gqa_decode/cluster2" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="gqa_decode/cluster4" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="gqa_decode/cluster4" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="gqa_decode/cluster6" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="gqa_decode/cluster6" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="gqa_decode/cluster8" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="gqa_decode/cluster8" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="gqa_decode/cluster12" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="gqa_decode/cluster12" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="gqa_decode/cluster16" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="gqa_decode/cluster16" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="split_window/mma" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="split_window/mma" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="split_window/fma" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="split_window/fma" name="cases">
    <system-out>no fault found in 3 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="flash_bwd/wgmma_128" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="flash_bwd/wgmma_128" name="cases">
    <system-out>no fault found in 1 case</system-out>
  </testcase>
</testsuite>
<testsuite name="flash_bwd/mma_64" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="flash_bwd/mma_64" name="cases">
    <system-out>no fault found in 1 case</system-out>
  </testcase>
</testsuite>
<testsuite name="flash_bwd/deterministic/wgmma_128" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="flash_bwd/deterministic/wgmma_128" name="cases">
    <system-out>no fault found in 1 case</system-out>
  </testcase>
</testsuite>
<testsuite name="flash_bwd/deterministic/mma_64" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="flash_bwd/deterministic/mma_64" name="cases">
    <system-out>no fault found in 1 case</system-out>
  </testcase>
</testsuite>
<testsuite name="torch:flash" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="torch:flash" name="cases">
    <system-out>no fault found in 7 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="torch:efficient" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="torch:efficient" name="cases">
    <system-out>no fault found in 4 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="torch:cudnn" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="torch:cudnn" name="cases">
    <system-out>no fault found in 7 cases</system-out>
  </testcase>
</testsuite>
<testsuite name="torch:math" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="torch:math" name="cases">
    <system-out>no fault found in 1 case</system-out>
  </testcase>
</testsuite>
<testsuite name="torch:flex" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="torch:flex" name="cases">
    <system-out>no fault found in 1 case</system-out>
  </testcase>
</testsuite>
</testsuites>

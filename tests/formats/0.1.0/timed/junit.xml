<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="attnfuzz" tests="1" failures="0" errors="0" skipped="0">
<testsuite name="./plugin.so:tail_unmasked" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="./plugin.so:tail_unmasked" name="cases">
    <system-out>no fault found in 2 cases</system-out>
  </testcase>
</testsuite>
</testsuites>

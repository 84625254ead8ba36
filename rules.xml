<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="1" failures="1" errors="0">
  <testsuite tests="1" failures="1" errors="0" name="paribus check" skipped="0">
    <testcase classname="paribus" name="age never hurts">
      <failure type="failed" message="Rule: the prediction never rises as Age grows (tolerance 0). 100 of 100 rows (100%) break it. The worst is row 0. With Age at 21, the prediction is 0.21; at 68 it is 0.68. Few real cases have such values.">Rule: the prediction never rises as Age grows (tolerance 0). 100 of 100 rows (100%) break it. The worst is row 0. With Age at 21, the prediction is 0.21; at 68 it is 0.68. Few real cases have such values.</failure>
    </testcase>
  </testsuite>
</testsuites>
<!-- Written by Paribus, which replaces this file only while it is unchanged: d6edd973344629d0 -->

# The project's check. It needs nothing but the files.
if grep -rE '^(BROKEN|<{7}|>{7})' lists parts; then
  echo "A line is broken."
  exit 1
fi
if cat ports/* | sort | uniq -d | grep .; then
  echo "Two parts have one port."
  exit 1
fi

# `trip WORDS` waits for the test to kill somebody, if it has laid a wire for our parent and these words.
# It succeeds if so.
trip() {
  wire=$NIGHT/wires/${PARENT:-$PPID}
  [ -e "$wire" ] && { read -r pattern < "$wire"; } 2> /dev/null || return 1
  case $* in $pattern) ;; *) return 1 ;; esac
  mv "$wire" "$NIGHT/wires/tripped" 2> /dev/null || return 1
  while [ -e "$NIGHT/wires/tripped" ]; do sleep 0.05; done
}

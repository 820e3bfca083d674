# What a device's shell is told as a connection opens. It needs POSIX sh, /proc, and BusyBox's or toybox's programs.
#
# The shell goes on reading requests from stdin. Its messages are lines that start with $xt_token, which no case knows;
# all else on stdout is data. The working folder is this connection's own, and holds its copy of the host's paths.

# A message must be one write, or a case's output could land inside it. mksh's `printf` is a program that writes in
# pieces; `echo` is built into every shell, but may change backslashes.
xt_say() {
    case $* in
    *\\*) printf '%s\n' "$xt_token$*" ;;
    *) echo "$xt_token$*" ;;
    esac
}

xt_refuse() {
    xt_say "refused $*"
    exit 1
}

# DIR GROUP SUFFIX ABANDONED. Folders of one GROUP are of one device, even where several share a file system.
xt_open() {
    for xt_it in cat chmod cp find grep head id ln mkdir mv rm setsid sleep stat tar touch; do
        command -v $xt_it >/dev/null || xt_refuse "it has no \`$xt_it\`"
    done
    [ -r /proc/self/stat ] || xt_refuse "it has no /proc"
    case $1 in
    "")
        xt_dir=${TMPDIR:-/tmp}/xtask
        mkdir -m 1777 "$xt_dir" 2>/dev/null
        ;;
    /*) xt_dir=$1 ;;
    "~"/*) xt_dir=$HOME/${1#*/} ;;
    *) xt_dir=./$1 ;;
    esac
    xt_dir=$xt_dir/xtask-$(id -u)
    mkdir -p "$xt_dir" && [ -O "$xt_dir" ] && ! [ -h "$xt_dir" ] && cd -P "$xt_dir" ||
        xt_refuse "$xt_dir cannot be made, or is somebody else's; give the pool another \`dir\`"
    xt_dir=$PWD
    if [ -n "$(find . -mindepth 1 -maxdepth 1)" ] && ! [ -e made-by-backend-xtask ]; then
        xt_refuse "$xt_dir has files that this tool did not make; give the pool another \`dir\`"
    fi
    chmod 700 . 2>/dev/null
    case $(stat -c %a .) in
    *00) ;;
    *) xt_refuse "other users cannot be kept out of $xt_dir; give the pool another \`dir\`" ;;
    esac
    : >>made-by-backend-xtask
    for xt_it in "$2"_*; do
        [ -d "$xt_it" ] || continue
        xt_pid=${xt_it#*_}
        xt_pid=${xt_pid%_*}
        # A shell keeps .alive open for as long as it lives.
        if [ "/proc/$xt_pid/fd/9" -ef "$xt_it/.alive" ]; then
            case " $4 " in *" $xt_it "*) kill -KILL "$xt_pid" ;; *) continue ;; esac
        elif [ -d "/proc/$xt_pid" ] && ! [ -e "$xt_it/.alive" ]; then
            continue
        fi
        xt_discard "$xt_it"
    done
    xt_name=$2_$$_$3
    xt_run=$xt_dir/$xt_name
    mkdir -p files && mkdir "$xt_name" && cd "$xt_name" && TZ=UTC touch -t 200109090146.40 .stamp ||
        xt_refuse "nothing can be written in $xt_dir; free some room, or give the pool another \`dir\`"
    exec 3>&1 4<&0 9>.alive
    trap 'cd "$xt_dir" && xt_discard "$xt_name"' EXIT
    trap exit HUP PIPE TERM
    echo : >.mark && chmod u+x .mark && ./.mark 2>/dev/null ||
        xt_refuse "no program can start in $xt_dir, as on a noexec mount; give the pool another \`dir\`"
    xt_setsid=$(command -v setsid) xt_sh=$(command -v sh)
    xt_choose_waiter
    xt_shell="sh -e"
    (set -o pipefail) 2>/dev/null && xt_shell="sh -eo pipefail"
    command -v bash >/dev/null && xt_shell="bash -eo pipefail"
    for xt_it in "$xt_run" "$xt_shell" "$PATH" "${LD_LIBRARY_PATH-}"; do xt_say "is $xt_it"; done
}

# MARK. The processes whose environment has it. BusyBox's `grep -F` would look no further than the first NUL.
xt_find() {
    xt_found=
    for xt_file in $(grep -ls "XTASK_ON_$1" /proc/[0-9]*/environ); do
        xt_file=${xt_file%/*}
        xt_found="$xt_found ${xt_file##*/}"
    done
}

# MARK. They may start others meanwhile.
xt_kill() {
    for xt_round in 1 2 3 4 5 6 7 8 9; do
        xt_find "$1"
        [ -n "$xt_found" ] || return 0
        kill -KILL $xt_found 2>/dev/null
    done
}

# NAME PATH... Whatever a case has mounted in a connection's folder is not ours to delete.
xt_remove() {
    grep -qF "/$1/" /proc/mounts && return
    shift
    rm -rf "$@" 2>/dev/null && return
    find "$@" -type d -exec chmod u+rwx {} \; 2>/dev/null
    rm -rf "$@"
}

# FILE DESCRIPTOR... The processes that have FILE open as one of these.
xt_find_holders() {
    xt_holders= xt_file=$1
    shift
    for xt_process in /proc/[0-9]*; do
        for xt_number; do
            [ "$xt_process/fd/$xt_number" -ef "$xt_file" ] && xt_holders="$xt_holders ${xt_process##*/}" && break
        done
    done
}

# NAME. A daemon that has cleared its environment still has .mark open, as a rule.
xt_discard() {
    xt_kill "$1="
    xt_find_holders "$1/.mark" 7
    [ -z "$xt_holders" ] || kill -KILL $xt_holders 2>/dev/null
    xt_remove "$1" "./$1"
}

xt_list() {
    (cd ../files && find . -type f -exec stat -c '%n %s %Y' {} +)
    xt_say next
    cat ../index 2>/dev/null
    xt_say next
    df -Pk . 2>/dev/null
    xt_say next
}

# LENGTH. Every byte must be read here, since the shell would take the rest for commands.
xt_receive() {
    rm -rf .incoming
    mkdir .incoming
    xt_say ready
    { head -c "$1" || kill -KILL $$; } | {
        tar -xof - -C .incoming
        xt_code=$?
        cat >/dev/null
        exit $xt_code
    }
}

# FILE... Each has the stamp's time unless something has written to it.
xt_intact() {
    for xt_it; do
        [ -f "$xt_it" ] && ! [ "$xt_it" -nt .stamp ] && ! [ "$xt_it" -ot .stamp ] || return
    done
}

# STORED PATH. Some file systems, and Android, allow no hard links.
xt_link() { xt_intact "../files/$1" && { ln -f "../files/$1" "$2" 2>/dev/null || xt_copy "$@"; }; }

xt_copy() { xt_intact "../files/$1" && { ! [ -e "$2" ] || rm -f "$2"; } && cp -p "../files/$1" "$2"; }

# STORED PATH. What an earlier case has written there stays.
xt_offer() { [ -e "$2" ] || xt_copy "$@"; }

# SIGNAL
xt_signal() {
    echo >.stop
    while read -r xt_it; do kill -"$1" -"$xt_it" 2>/dev/null; done <.groups
    xt_find "$xt_mark"
    for xt_pid in $xt_found; do
        read -r xt_it <"/proc/$xt_pid/stat" && set -- "$1" ${xt_it##*) } && ! grep -qx "$4" .groups && kill -"$1" "$xt_pid"
    done 2>/dev/null
}

# Reads stdin while a case runs. Its orders are blank lines, which are harmless if the shell itself gets them.
xt_watch() {
    trap '' HUP PIPE
    xt_has_asked=
    while IFS= read -r xt_order; do
        read -r xt_relay <.relay
        if ! [ -s .end ]; then
            xt_say alive
        elif [ -z "$xt_has_asked" ]; then
            # A process that cannot be killed may hold the pipe. The relay can go once this has come through it.
            xt_has_asked=yes
            xt_say drained >"/proc/$xt_relay/fd/0"
        fi 2>/dev/null
        case $xt_order in
        " ") xt_signal TERM ;;
        "  ") xt_signal KILL ;;
        "   ") kill -KILL "$xt_relay" ;;
        esac
    done
    xt_signal KILL
    read -r xt_relay <.relay && kill -KILL "$xt_relay"
}

# NUMBER
xt_begin() {
    xt_mark=$xt_name=$1x xt_steps=0 xt_code=0 xt_signal= xt_has_forked=
    : >.stop >.groups >.end >.relay
    xt_watch <&4 &
    xt_watcher=$!
    xt_say started
}

# Each case writes into a pipe of its own, so that nothing which outlives it can write into a later case's log.
xt_relay() {
    read -r xt_pid xt_it </proc/self/stat
    echo "$xt_pid" >.relay
    exec cat
}

# What `sh -c` runs to become a step, given the connection's folder, the mark and the words. It leads a process group.
xt_become='echo $$ >>"$0/.groups"; [ -s "$0/.stop" ] && exit 143; export "XTASK_ON_$1"; shift; exec "$@" 2>&1'

# A shell gives 130 and 141 both for those exit codes and, without a word, for SIGINT and SIGPIPE. So something that
# tells them apart has to wait for a step. Each waiter runs WORD... in a process group of its own, with SIGINT not
# ignored, and ends with its exit code or signal. xt_read_said knows what each prints on stderr after a signal.
xt_wait_with_util_linux() { exec "$xt_setsid" -f -w "$@"; }

xt_wait_with_busybox() { exec "${xt_setsid%setsid}time" "$xt_setsid" "$@"; }

xt_wait_with_mksh() {
    set -m
    "$@" 7<&7 &
    wait
    (jobs) >&2
    wait $!
}

xt_wait_with_any_shell() { exec "$xt_setsid" "$@"; }

# Sets xt_signal if .said tells of one.
xt_read_said() {
    xt_signal=
    while read -r xt_it; do
        case $xt_waiter:$xt_it in
        *:*ld.so*) ;;
        util_linux:setsid:* | busybox:*"by signal"*) xt_signal=yes ;;
        mksh:*"] "*Done*) xt_signal= && return ;;
        mksh:*"] "*) xt_signal=yes && return ;;
        any_shell:?*) xt_signal=yes ;;
        esac
    done <.said
    case $xt_waiter:$xt_code in any_shell:130 | any_shell:141) xt_signal=yes ;; esac
}

xt_choose_waiter() {
    for xt_waiter in util_linux busybox mksh any_shell; do
        (xt_wait_with_$xt_waiter "$xt_sh" -c 'kill -PIPE $$; kill -TERM $$') </dev/null >/dev/null 2>.said 7<.mark
        xt_code=$?
        xt_read_said
        case $xt_signal$((xt_code & 127)) in yes13 | yes15) return ;; esac
    done 2>/dev/null
}

# WORD... Descriptor 5 is the case's log.
xt_step() {
    xt_steps=$((xt_steps + 1))
    {
        (
            xt_enter || exit 126
            command -v "$1" >/dev/null || { xt_say "absent $xt_steps" && exit 127; }
            # mksh's `exec` would take its own `echo` or `kill` for the program.
            if [ -n "${KSH_VERSION-}" ] && [ "${1#*/}" = "$1" ] && [ "$(command -v "$1")" = "$1" ] &&
                xt_it=$(whence -p "$1"); then
                shift
                set -- "$xt_it" "$@"
            fi
            xt_wait_with_$xt_waiter "$xt_sh" -c "$xt_become" "$xt_run" "$xt_mark" "$@" \
                </dev/null >&5 3>&- 4<&- 5>&- 7<"$xt_run/.mark" 9>&-
        )
        xt_code=$?
    } 2>.said
    xt_pid=
    while read -r xt_it; do xt_pid=$xt_it; done <.groups
    # If the newest process is still the step's own, it has left nothing, and the search can be spared.
    read -r xt_it </proc/loadavg
    [ "${xt_it##* }" = "$xt_pid" ] || xt_has_forked=yes
    [ $xt_code = 0 ] && return
    xt_read_said
    return 1
}

xt_find_left() {
    xt_find "$xt_mark"
    xt_find_holders /proc/self/fd/5 1 2
    for xt_pid in $xt_holders; do
        case "$xt_found " in *" $xt_pid "*) ;; *) xt_found="$xt_found $xt_pid" ;; esac
    done
    xt_groups=
    while read -r xt_it; do kill -0 -"$xt_it" 2>/dev/null && xt_groups="$xt_groups -$xt_it"; done <.groups
    [ -n "$xt_found$xt_groups" ]
}

# Kills what the case has left, after a moment in which such as a `tee` can finish.
xt_sweep() {
    [ -n "$xt_has_forked" ] || return
    # The case's deadline may pass during the sweep, which must not hide how its steps ended.
    [ -s .stop ] || xt_say sweeps
    xt_find_left || return
    sleep 0.25 2>/dev/null || sleep 1
    xt_find_left || return
    for xt_pid in $xt_found; do
        read -r xt_it <"/proc/$xt_pid/comm" && xt_say "left $xt_it"
    done 2>/dev/null
    kill -KILL $xt_found $xt_groups 2>/dev/null
    xt_kill "$xt_mark"
}

# The steps run in a subshell, which leaves this for xt_end.
xt_note_end() { echo "$xt_steps $xt_code $xt_signal" >.end; }

xt_end() {
    { kill -KILL $xt_watcher && wait $xt_watcher; } 2>/dev/null
    read -r xt_it <.end
    xt_say "ended $xt_it"
}

# PATH
xt_return() {
    if [ -d "$1" ]; then tar -cf - -C "$1" .; elif [ -f "$1" ]; then cat "$1"; else xt_say absent && return; fi
    xt_say "done $?"
}

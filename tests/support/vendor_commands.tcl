# Runs a generated script under tclsh, in place of Vivado or Vitis HLS, with the vendor's arguments.
# Each vendor command is recorded in commands.txt, a line to a call, with tabs between its words.
# NESY_TEST_REPORTS names a folder of reports to hand out, and NESY_TEST_FAULT a way to go wrong.
if {[lindex $argv 0] eq "-version"} {
    puts "vivado v2024.1 (recorder)"
    exit
}
set record [open commands.txt w]
fconfigure $record -buffering line
set fault [expr {[info exists env(NESY_TEST_FAULT)] ? $env(NESY_TEST_FAULT) : ""}]

proc write {path text} {
    file mkdir [file dirname $path]
    set channel [open $path w]
    puts $channel $text
    close $channel
}

proc unknown {command args} {
    puts $::record [join [linsert $args 0 $command] \t]
    set last [lindex $args end]
    switch -- $command {
        generate_target {write project/nesy.gen/sources_1/bd/nesy/hw_handoff/nesy.hwh handoff}
        launch_runs {
            write project/nesy.runs/impl_1/nesy_wrapper.bit bits
            if {$::fault eq "placer"} {
                write project/nesy.runs/impl_1/runme.log "INFO: placing\nERROR: first\nERROR: second"
            }
        }
        report_utilization - report_timing_summary {file copy $::env(NESY_TEST_REPORTS)/$last $last}
        get_property {
            if {[lindex $args 0] eq "PROGRESS"} {
                return [expr {$::fault eq "placer" ? "40%" : "100%"}]
            }
            return [expr {$::fault eq "slack" ? -0.25 : 1.452}]
        }
    }
    return $last
}

source [lindex $argv end]

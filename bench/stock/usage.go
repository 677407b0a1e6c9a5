package main

import (
	"fmt"
	"os"
	"strings"
)

// Linux reports CPU time in hundredths of a second, whatever the kernel's own tick.
const ticksPerSecond = 100

// usage is what a process, with all its threads, has used so far.
type usage struct {
	cpuSeconds, peakMegabytes float64
}

func usageOf(pid int) (usage, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return usage{}, err
	}

	// The name, in brackets, may hold spaces. User and system time are 12th and 13th after it.
	fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var user, system, kibibytes float64
	if _, err := fmt.Sscan(fields[11]+" "+fields[12]+" "+peak, &user, &system, &kibibytes); err != nil {
		return usage{}, fmt.Errorf("cannot read the usage of process %d: %w", pid, err)
	}
	return usage{(user + system) / ticksPerSecond, kibibytes * 1024 / 1e6}, nil
}

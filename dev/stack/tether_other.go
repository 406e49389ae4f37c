//go:build !linux

package stack

import "syscall"

// Tethered leaves a child in this process's group, since only Linux can tie it to the parent's death.
func Tethered(syscall.Signal) *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

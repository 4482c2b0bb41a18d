package integration

import "syscall"

// endWithParent stops a child even when a panic or a timeout skips the tests' own clean-up.
func endWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
}

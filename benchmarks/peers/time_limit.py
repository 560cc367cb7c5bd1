"""time_limit.py SECONDS COMMAND...: run a command. At the limit, end it with its children and print "stopped"."""

import os
import signal
import subprocess
import sys
import threading

process = subprocess.Popen(sys.argv[2:], start_new_session=True)
waiter = threading.Thread(target=process.wait)
waiter.start()
try:
    waiter.join(float(sys.argv[1]))
finally:
    if is_stopped := process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        print("stopped")
sys.exit(0 if is_stopped else process.returncode)

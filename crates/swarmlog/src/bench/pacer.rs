//! A ticker finer than Tokio's, whose milliseconds would show in the measured latency.

use std::io;
use std::time::Duration;

#[cfg(target_os = "linux")]
pub async fn tick_every(period: Duration, mut tick: impl FnMut()) -> io::Result<()> {
    use rustix::time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create,
        timerfd_settime,
    };
    use tokio::io::AsyncReadExt;
    use tokio::net::unix::pipe::Receiver;

    let period = period.try_into().map_err(io::Error::other)?;
    let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK)?;
    let schedule = Itimerspec { it_interval: period, it_value: period };
    timerfd_settime(&timer, TimerfdTimerFlags::empty(), &schedule)?;
    // To Tokio it is just a descriptor that becomes readable, as a pipe is.
    let mut timer = Receiver::from_owned_fd_unchecked(timer)?;
    loop {
        timer.read_u64().await?;
        tick();
    }
}

#[cfg(not(target_os = "linux"))]
pub async fn tick_every(period: Duration, mut tick: impl FnMut()) -> io::Result<()> {
    let mut ticks = tokio::time::interval(period);
    loop {
        ticks.tick().await;
        tick();
    }
}

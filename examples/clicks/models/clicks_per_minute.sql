SELECT window_start, window_end, count(*) AS clicks
FROM tumble(clicks, clicked_at, INTERVAL '1 minute')
GROUP BY window_start, window_end

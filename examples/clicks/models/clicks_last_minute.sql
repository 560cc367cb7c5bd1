SELECT window_start, window_end, count(*) AS clicks
FROM hop(clicks, clicked_at, size => INTERVAL '60 seconds', slide => INTERVAL '30 seconds')
GROUP BY window_start, window_end
